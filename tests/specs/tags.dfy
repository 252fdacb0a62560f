method {:model "llm"} Llm(instructions: string, post: string, allowed: set<string>) returns (tags: seq<string>)

/** Tag the post. */
method {:agent} Tag(post: string, allowed: set<string>) returns (tags: seq<string>)
  ensures |tags| <= 3
  ensures forall t :: t in tags ==> t in allowed
  ensures forall i, j :: 0 <= i < j < |tags| ==> tags[i] != tags[j]
