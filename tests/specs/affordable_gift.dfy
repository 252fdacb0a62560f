datatype Gift = Gift(name: string, price: int)

method {:model "llm"} Llm(instructions: string, wish: string, gifts: seq<Gift>) returns (index: int)

/** Choose a gift that suits the wish. */
method {:agent} Pick(wish: string, gifts: seq<Gift>, budget: int) returns (gift: Gift)
  requires exists g :: g in gifts && g.price <= budget
  ensures gift in gifts
  ensures {:error "the gift is within the budget"} gift.price <= budget
