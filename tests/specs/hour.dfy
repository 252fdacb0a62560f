method {:model "llm"} Llm(instructions: string, wish: string, free: seq<bool>) returns (hour: int)
/** Pick a free hour, or -1 if there is none. */
method {:agent} PickHour(wish: string, free: seq<bool>) returns (hour: int)
  requires |free| == 24
  ensures hour == -1 || (9 <= hour < 17 && free[hour])
  ensures hour == -1 ==> forall h :: 9 <= h < 17 ==> !free[h]
