method {:model "parameter"} Param() returns (p: real)

method {:guard} Slope() returns (p: real)
{
  p := Param();
}

method {:agent} {:data "rows.csv"} Price(x: real) returns (y: real)
{
  var p := Slope();
  y := p * x;
}
