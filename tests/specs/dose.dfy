datatype Patient = Patient(kilograms: real, age: nat, allergic: bool)

function DailyLimit(p: Patient): real
{
  if p.age < 12 then 60.0 * p.kilograms else 4000.0
}

method {:model "llm"} Llm(instructions: string, notes: string, patient: Patient) returns (milligrams: real)

/** Suggest the next dose. */
method {:agent} Dose(notes: string, patient: Patient, takenToday: real) returns (milligrams: real)
  requires patient.kilograms > 0.0 && 0.0 <= takenToday <= DailyLimit(patient)
  ensures 0.0 <= milligrams <= 15.0 * patient.kilograms
  ensures takenToday + milligrams <= DailyLimit(patient)
  ensures patient.allergic ==> milligrams == 0.0
