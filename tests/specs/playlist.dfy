datatype Song = Song(id: int, seconds: nat, explicit: bool)
function Length(s: seq<Song>): nat { if s == [] then 0 else Length(s[..|s| - 1]) + s[|s| - 1].seconds }
predicate NoRepeats(s: seq<Song>) { forall i, j :: 0 <= i < j < |s| ==> s[i].id != s[j].id }
method {:model "llm"} Llm(instructions: string, mood: string, library: seq<Song>) returns (picks: seq<int>)
/** Make a playlist. */
method {:agent} Mix(mood: string, library: seq<Song>, seconds: nat, child: bool) returns (list: seq<Song>)
  ensures forall s :: s in list ==> s in library && (child ==> !s.explicit)
  ensures NoRepeats(list) && Length(list) <= seconds
