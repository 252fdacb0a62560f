include "contracts/text.dfy"
method {:model "llm"} Llm(instructions: string, offer: string) returns (sms: string)
/** Write the text message. */
method {:agent} Compose(offer: string, banned: seq<string>) returns (sms: string)
  ensures |sms| <= 160 && EndsWith(sms, " STOP to end")
  ensures {:error "no digits"} HasNoDigits(sms)
