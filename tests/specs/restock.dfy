method {:model "llm"} Llm(instructions: string, room: map<string, nat>) returns (order: map<string, int>)

/** Order stock for every shelf. */
method {:agent} Restock(room: map<string, nat>) returns (order: map<string, int>)
  ensures order.Keys == room.Keys
  ensures forall item :: item in order ==> 0 <= order[item] <= room[item]
