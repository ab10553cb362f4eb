alter table @streams add column sealed_position blob;
create table @token_blocks (environment text, number integer, sealed blob not null, primary key (environment, number));
create table @audit (id integer primary key autoincrement, environment text not null, sealed blob not null);
create table @leases (
    environment text, name text, kin text not null, holder text not null, expires integer not null,
    sealed blob not null, primary key (environment, name));
create table @homes (environment text primary key, mark text not null, place text not null);
