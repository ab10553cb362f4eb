-- A state of format 1, with the secret s = a and one run. Its master key is 32 zero bytes.
create table data_keys (environment text primary key, wrapped blob not null);
create table secrets (environment text, name text, sealed blob not null, primary key (environment, name));
create table runs (
    id integer primary key autoincrement, environment text not null, pipeline text not null,
    started text not null, status text not null, summary text);
create table open_steps (
    environment text, pipeline text, step text, token text not null, attempt text,
    primary key (environment, pipeline, step));
create table project as select lower(hex(randomblob(16))) as id;
insert into data_keys values ('default', X'C6A83BD02F8C3E66BBE7AFFBE962644A983600F09FA066D724B50482AF086BECA4DAB9F0D97BB5750BA37CEF8E5B54DF4602399E0E7F4C411D7C8332');
insert into secrets values ('default', 's', X'071C598179D590A447FA1BC6A6A8C2EEE778F1EAB90AC76F00076615C0');
insert into runs values (1, 'default', 'p', '2027-01-02T13:15:39Z', 'done', '{"seconds":0.03,"streams":[{"step":"s","name":"a","read":1,"written":1}]}');
pragma user_version = 1;
