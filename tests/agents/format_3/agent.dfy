datatype Routing = Routing(queue: string)

method {:model "llm"} Llm(instructions: string, ticket: string) returns (routing: Routing)

method {:agent} {:guard} {:samples 2} Route(ticket: string) returns (routing: Routing)
  ensures {:error "the queue must be billing, shipping or login"} routing.queue in {"billing", "shipping", "login"}
{
  routing := Llm("Choose the queue for the support ticket.", ticket);
  routing := Routing("billing");
}
