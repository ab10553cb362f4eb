create table @streams (
    environment text, pipeline text, step text, stream text,
    columns text not null, position text, appends integer not null, reset integer not null default 0,
    primary key (environment, pipeline, step, stream));
create table @schema_changes (
    id integer primary key autoincrement, environment text not null, pipeline text not null, step text not null,
    stream text not null, at text not null, "column" text not null, before text, after text);
create table @rejects (
    id integer primary key autoincrement, environment text not null, pipeline text not null, step text not null,
    stream text not null, commit_tag text not null, retry text, identity blob, at text not null, sealed blob not null,
    unique (environment, pipeline, step, stream, identity));
