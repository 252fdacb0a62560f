method {:model "llm"} Llm(instructions: string, amount: nat) returns (twenties: nat, fives: nat, ones: nat)
/** Pay out the amount in notes and coins. */
method {:agent} Pay(amount: nat, stock: nat) returns (twenties: nat, fives: nat, ones: nat)
  ensures 20 * twenties + 5 * fives + ones == amount
  ensures twenties <= stock
