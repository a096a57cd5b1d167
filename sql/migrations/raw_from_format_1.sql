-- Format 1 had a table for each kind of source, in which every row repeated its delivery's columns.
insert into raw.delivered
select delivery_id, valid_at, seconds, $stated_at, value from raw.$kind;

drop table raw.$kind;
