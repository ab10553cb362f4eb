create table @entries (
    environment text, name text, key blob, sealed blob not null, primary key (environment, name, key)) without rowid;
