create table @data_keys (environment text primary key, wrapped blob not null);
create table @secrets (environment text, name text, sealed blob not null, primary key (environment, name));
create table @runs (
    id integer primary key autoincrement, environment text not null, pipeline text not null,
    started text not null, status text not null, summary text);
create table @open_steps (
    environment text, pipeline text, step text, token text not null, attempt text,
    primary key (environment, pipeline, step));
create table @project (id text not null);
