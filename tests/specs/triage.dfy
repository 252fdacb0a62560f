datatype Priority = Low | Normal | Urgent
datatype Ticket = Ticket(priority: Priority, team: string, title: string, hours: int)

const Teams: set<string> := {"billing", "support", "security"}

method {:model "llm"} Llm(instructions: string, message: string) returns (ticket: Ticket)

/** File a ticket for the message. */
method {:agent} Triage(message: string, outage: bool) returns (ticket: Ticket)
  ensures ticket.team in Teams
  ensures |ticket.title| <= 60
  ensures outage ==> ticket.priority == Urgent
  ensures 1 <= ticket.hours <= if ticket.priority == Urgent then 4 else 72
