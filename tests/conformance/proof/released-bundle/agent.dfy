lemma Halves(m: map<int, int>)
  decreases |m + m|
{
}

/** Add one. */
method {:agent} Next(x: int) returns (r: int)
  ensures r > x
{
  r := x + 1;
}
