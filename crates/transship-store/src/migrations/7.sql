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
alter table @runs add column job integer;
create index @runs_of_environment on @runs (environment, id);
create index @runs_of_pipeline on @runs (environment, pipeline, id);
create table @run_totals (
    environment text, pipeline text, status text, runs integer not null, rows_read integer not null,
    rows_written integer not null, rows_rejected integer not null, millis integer not null, latest integer not null,
    primary key (environment, pipeline, status));
create table @pipelines (
    environment text, pipeline text, last_run integer, last_job integer, rule text, due integer, paused integer,
    primary key (environment, pipeline));
create table @jobs (
    id integer primary key autoincrement, environment text not null, pipeline text not null, lane text not null,
    kind text not null, subject text not null, work text not null, asker text, retries integer not null,
    retry_delay integer not null, status text not null, created text not null, started text, ended text,
    due integer not null, tries integer not null default 0, failures integer not null default 0,
    endless integer not null default 0, holder text, stopper text, run integer, progress text, trouble text,
    sealed blob);
create unique index @open_jobs on @jobs (environment, lane) where ended is null;
create index @jobs_of_environment on @jobs (environment, id);
create index @jobs_of_pipeline on @jobs (environment, pipeline, id);
create index @jobs_of_subject on @jobs (environment, kind, subject, id);
create table @job_lines (
    job integer, number integer, environment text not null, sealed blob not null, primary key (job, number));
create table @environments (environment text primary key, folded text not null unique, base text not null);
create table @entered (environment text primary key, sealed blob not null);
