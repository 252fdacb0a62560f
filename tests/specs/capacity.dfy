method {:model "llm"} Llm(question: string) returns (servers: int)
/** How many servers carry every load up to the peak? Fewer is better. */
method {:agent} Servers(peak: nat, each: nat) returns (servers: int)
  requires each > 0
  ensures forall load: int :: load <= peak ==> load <= servers * each
