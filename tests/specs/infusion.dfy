method {:model "llm"} Llm(instructions: string, weight: nat) returns (mg: int, times: int)
/** Prescribe a dose, and how many times a day. */
method {:agent} Prescribe(weight: nat, dailyMax: nat) returns (mg: nat, times: nat)
  requires weight > 0 && dailyMax >= 10
  ensures 1 <= times <= 4
  ensures 5 <= mg <= 10 * weight
  ensures mg * times <= dailyMax
