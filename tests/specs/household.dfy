datatype Plan = Plan(rent: int, food: int, savings: int)

method {:model "llm"} Llm(instructions: string, income: int) returns (plan: Plan)

/** Plan a month's spending. */
method {:agent} Budget(income: int, leastFood: int) returns (plan: Plan)
  requires income >= 100 && 0 <= leastFood <= income / 2
  ensures plan.rent + plan.food + plan.savings == income
  ensures plan.rent >= 0 && 2 * plan.rent <= income
  ensures plan.food >= leastFood
  ensures 10 * plan.savings >= income && 4 * plan.savings <= income
