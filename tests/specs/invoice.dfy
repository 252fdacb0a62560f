datatype Line = Line(name: string, quantity: nat, unit: nat)
datatype Invoice = Invoice(lines: seq<Line>, total: nat)
function Total(lines: seq<Line>): nat { if |lines| == 0 then 0 else lines[0].quantity * lines[0].unit + Total(lines[1..]) }
method {:model "llm"} Extract(instructions: string, scan: string) returns (invoice: Invoice)
/** Read the invoice. */
method {:agent} ReadInvoice(scan: string) returns (invoice: Invoice)
  ensures invoice.total == Total(invoice.lines)
  ensures forall l :: l in invoice.lines ==> l.quantity > 0
