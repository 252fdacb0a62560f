method {:model "llm"} Llm(instructions: string, change: string, team: set<string>) returns (picked: set<string>)
/** Choose reviewers. */
method {:agent} Assign(change: string, team: set<string>, author: string, lead: string) returns (picked: set<string>)
  requires lead in team && lead != author
  ensures picked <= team - {author}
  ensures 1 <= |picked| <= 2
