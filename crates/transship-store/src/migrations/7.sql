create table @accounts (
    id integer primary key autoincrement, name text not null, folded text not null unique, role text not null,
    environments text, password text, subject text unique, created text not null);
create table @credentials (
    id integer primary key autoincrement, digest blob not null unique, kind text not null, account integer not null,
    name text not null, role text not null, environments text, created text not null, expires integer not null);
alter table @audit add column microseconds integer not null default 0;
alter table @audit add column of_server integer not null default 0;
create index @audit_by_time on @audit (environment, of_server, microseconds);
