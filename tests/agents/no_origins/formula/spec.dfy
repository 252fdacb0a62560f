method {:agent} {:data "rows.csv"} Price(x: real) returns (y: real)
