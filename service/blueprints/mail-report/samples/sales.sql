create table sales (country text, total numeric(10,2), sold_at timestamptz);
insert into sales values
  ('DE', 19.90, now() - interval '1 day'),
  ('DE', 30.00, now() - interval '3 days'),
  ('FR', 12.00, now() - interval '2 days'),
  ('SE', 4.50, now() - interval '9 days');
