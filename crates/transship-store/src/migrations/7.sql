create table @accounts (
    id integer primary key autoincrement, name text not null, folded text not null unique, role text not null,
    environments text, password text, subject text unique, created text not null);
create table @credentials (
    id integer primary key autoincrement, digest blob not null unique, kind text not null, account integer not null,
    name text not null, role text not null, environments text, created text not null, expires integer not null);
alter table @audit add column microseconds integer not null default 0;
alter table @audit add column of_server integer not null default 0;
create index @audit_by_time on @audit (environment, of_server, microseconds);
alter table @rejects add column cause integer not null default 0;
create index @rejects_of_stream on @rejects (environment, pipeline, step, stream, (id + 0));
create index @rejects_of_cause on @rejects (environment, pipeline, step, stream, cause, (id + 0));
create table @reject_counts (
    id integer primary key autoincrement, environment text not null, pipeline text not null, step text not null,
    stream text not null, cause integer not null, amount integer not null,
    unique (environment, pipeline, step, stream, cause));
insert into @reject_counts (environment, pipeline, step, stream, cause, amount)
    select environment, pipeline, step, stream, 0, count(*) from @rejects group by 1, 2, 3, 4;
create index @schema_changes_of_environment on @schema_changes (environment, id);
