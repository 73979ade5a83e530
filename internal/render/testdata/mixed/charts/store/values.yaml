address:
  port: 5432
