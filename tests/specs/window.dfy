method {:model "llm"} Llm(instructions: string, text: string) returns (span: (int, int))
/** Mark the sentence that matters most. */
method {:agent} Highlight(text: string) returns (span: (nat, nat))
  requires |text| >= 1
  ensures span.0 < span.1 <= |text|
  ensures span.1 - span.0 <= 80
