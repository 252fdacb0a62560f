method {:model "llm"} Llm(instructions: string, least: nat, most: nat) returns (dose: nat)

/** Suggest a dose that whole tablets of 25 mg make up. */
method {:agent} Tablets(least: nat, most: nat) returns (dose: nat)
  requires least + 25 <= most
  ensures least <= dose <= most
  ensures dose % 25 == 0
