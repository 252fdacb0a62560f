datatype Option<T> = None | Some(value: T)
method {:model "llm"} Llm(instructions: string, lot: string, highest: real) returns (amount: real)
/** Bid for the lot, or pass. */
method {:agent} Bid(lot: string, highest: real, cash: real) returns (bid: Option<real>)
  requires highest >= 0.0
  ensures match bid { case None => true case Some(b) => highest * 1.05 <= b && b <= cash }
