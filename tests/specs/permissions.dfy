method {:model "llm"} Llm(instructions: string, request: string) returns (granted: set<string>)

/** Grant the permissions that the request needs. */
method {:agent} Grant(request: string, held: set<string>, basic: set<string>, banned: set<string>) returns (granted: set<string>)
  requires basic <= held && basic !! banned
  ensures basic <= granted <= held
  ensures granted !! banned
