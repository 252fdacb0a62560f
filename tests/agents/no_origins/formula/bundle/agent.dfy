method {:agent} {:data "rows.csv"} Price(x: real) returns (y: real)
{
  y := 2.0 + 3.0 * x;
}
