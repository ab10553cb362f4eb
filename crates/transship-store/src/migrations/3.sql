alter table @data_keys add column keeper text not null default '"local"';
