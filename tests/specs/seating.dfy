method {:model "llm"} Llm(instructions: string, guests: set<string>, tables: nat) returns (plan: map<string, nat>)
/** Seat the guests. */
method {:agent} Seat(guests: set<string>, tables: nat, host: string) returns (plan: map<string, nat>)
  requires tables >= 1 && host in guests
  ensures forall g :: g in guests <==> g in plan
  ensures forall g | g in plan :: plan[g] < tables
  ensures plan[host] == 0
