datatype Carrier = Carrier(name: string, maxKg: real, days: nat)
datatype Result<T> = Ok(value: T) | Err(why: string)
method {:model "llm"} Llm(instructions: string, parcel: string, carriers: seq<Carrier>) returns (name: string)
/** Choose a carrier for the parcel. */
method {:agent} Ship(parcel: string, kg: real, carriers: seq<Carrier>) returns (r: Result<Carrier>)
  ensures r.Ok? ==> r.value in carriers && kg <= r.value.maxKg
  ensures r.Err? ==> forall c :: c in carriers ==> c.maxKg < kg
