create table @memories (environment text, name text, sealed blob not null, primary key (environment, name));
