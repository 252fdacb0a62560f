datatype Filter = Eq(column: string, value: string) | And(left: Filter, right: Filter) | Everything
predicate UsesOnly(f: Filter, columns: set<string>) {
  match f
  case Eq(c, _) => c in columns
  case And(l, r) => UsesOnly(l, columns) && UsesOnly(r, columns)
  case Everything => true
}
datatype Query = Query(filter: Filter, limit: int)
method {:model "llm"} Llm(instructions: string, question: string, columns: set<string>) returns (q: Query)
/** Turn the question into a query. */
method {:agent} Translate(question: string, columns: set<string>) returns (q: Query)
  ensures UsesOnly(q.filter, columns) && 1 <= q.limit <= 1000
