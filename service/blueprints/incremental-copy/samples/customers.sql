create table customers (
  id int primary key,
  name varchar(100) not null,
  credit decimal(10,2),
  updated_at timestamp(6) not null default current_timestamp(6) on update current_timestamp(6),
  index (updated_at)
);
insert into customers values
  (1, 'North Mill', 500.00, '2025-01-06 09:15:00'),
  (2, 'Harbour Tea', null, '2025-01-06 10:20:00');
