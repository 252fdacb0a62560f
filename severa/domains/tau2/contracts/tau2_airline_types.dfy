// The tools of τ²-bench's airline domain, and their replies. Names in JSON are the benchmark's.

datatype Option<T> = None | Some(value: T)

datatype Cabin = {:json "basic_economy"} BasicEconomy | {:json "economy"} Economy | {:json "business"} Business
datatype Trip = {:json "one_way"} OneWay | {:json "round_trip"} RoundTrip
datatype Insurance = {:json "no"} Uninsured | {:json "yes"} Insured
datatype Membership = {:json "regular"} Regular | {:json "silver"} Silver | {:json "gold"} Gold

/** One flight on one day. Dates are written YYYY-MM-DD. */
datatype Leg = Leg(flight_number: string, date: string)

datatype Passenger = Passenger(first_name: string, last_name: string, dob: string)

/** Whole dollars, from one payment method of the profile. */
datatype Payment = Payment(payment_id: string, amount: nat)

datatype Name = Name(first_name: string, last_name: string)

datatype Address = Address(
  address1: string, address2: Option<string>, city: string, country: string, state: string, zip: string)

/** A credit card has a brand and four last digits. A gift card or a certificate has an amount. */
datatype Means = Means(source: string, brand: Option<string>, last_four: Option<string>, amount: Option<real>)

datatype Profile = Profile(
  user_id: string, name: Name, address: Address, email: string, dob: string, payment_methods: map<string, Means>,
  saved_passengers: seq<Passenger>, membership: Membership, reservations: seq<string>)

/** A leg of a reservation, and what one passenger paid for it. */
datatype Segment = Segment(flight_number: string, origin: string, destination: string, date: string, price: int)

/** A refund is a negative charge. */
datatype Charge = Charge(payment_id: string, amount: int)

/** `status` is null until the reservation is cancelled. */
datatype Reservation = Reservation(
  reservation_id: string, user_id: string, origin: string, destination: string, flight_type: Trip, cabin: Cabin,
  flights: seq<Segment>, passengers: seq<Passenger>, payment_history: seq<Charge>, created_at: string,
  total_baggages: int, nonfree_baggages: int, insurance: Insurance, status: Option<string>)

datatype ByCabin = ByCabin(basic_economy: int, economy: int, business: int)

/** A flight that a search found. A search for direct flights leaves `date` null. */
datatype Offer = Offer(
  flight_number: string, origin: string, destination: string, status: string, scheduled_departure_time_est: string,
  scheduled_arrival_time_est: string, date: Option<string>, available_seats: ByCabin, prices: ByCabin)

datatype Airport = Airport(iata: string, city: string)

datatype Action =
  | Say(text: string)
  /** A customer's profile: membership, payment methods, saved passengers and reservation ids. */
  | {:json "get_user_details"} {:result "GotProfile"} GetUser(user_id: string)
  /** One reservation in full. */
  | {:json "get_reservation_details"} {:result "Reserved"} GetReservation(reservation_id: string)
  /** Whether a flight is available, on time, delayed, flying, landed or cancelled on a date (YYYY-MM-DD). */
  | {:json "get_flight_status"} {:result "GotStatus"} {:reply "IsFlightStatus"}
    GetStatus(flight_number: string, date: string)
  /** The code and city of every airport served. */
  | {:json "list_all_airports"} {:result "GotAirports"} ListAirports
  /** Non-stop flights on sale between two airport codes on a date (YYYY-MM-DD), with seats and fares. */
  | {:json "search_direct_flight"} {:result "GotFlights"}
    SearchDirect(origin: string, destination: string, date: string)
  /** Pairs of connecting flights on sale between two airport codes, leaving on a date (YYYY-MM-DD). */
  | {:json "search_onestop_flight"} {:result "GotConnections"}
    SearchOneStop(origin: string, destination: string, date: string)
  /** Work out arithmetic made of numbers, + - * / and brackets. */
  | {:json "calculate"} {:result "Told"} {:reply "IsNumber"} Calculate(expression: string)
  /** Make a new reservation. The payments add up to the fares, the insurance and the paid bags. */
  | {:json "book_reservation"} {:result "Reserved"} Book(
      user_id: string, origin: string, destination: string, flight_type: Trip, cabin: Cabin, flights: seq<Leg>,
      passengers: seq<Passenger>, payment_methods: seq<Payment>, total_baggages: nat, nonfree_baggages: nat,
      insurance: Insurance)
  /** Set a reservation's cabin and its whole itinerary: list the legs that stay too, in the order of travel. */
  | {:json "update_reservation_flights"} {:result "Reserved"}
    SetFlights(reservation_id: string, cabin: Cabin, flights: seq<Leg>, payment_id: string)
  /** Set a reservation's checked bags: the new total, and how many of those are beyond the free allowance. */
  | {:json "update_reservation_baggages"} {:result "Reserved"}
    SetBags(reservation_id: string, total_baggages: nat, nonfree_baggages: nat, payment_id: string)
  /** Set a reservation's passengers: list those who stay too. */
  | {:json "update_reservation_passengers"} {:result "Reserved"}
    SetPassengers(reservation_id: string, passengers: seq<Passenger>)
  /** Cancel every leg of a reservation, and refund it to the methods that paid. */
  | {:json "cancel_reservation"} {:result "Reserved"} Cancel(reservation_id: string)
  /** Compensate the customer with a travel certificate, in whole dollars. */
  | {:json "send_certificate"} {:result "Told"} {:reply "NamesCertificate"} SendCertificate(user_id: string, amount: nat)
  /** Hand the customer to a person, for good. The summary is for that person. */
  | {:json "transfer_to_human_agents"} {:result "Told"} {:reply "IsTransferred"} Transfer(summary: string)

datatype Outcome =
  | Heard(text: string)
  | GotProfile(profile: Profile)
  | Reserved(reservation: Reservation)
  | GotStatus(status: string)
  | GotAirports(airports: seq<Airport>)
  | GotFlights(offers: seq<Offer>)
  | GotConnections(connections: seq<seq<Offer>>)
  | Told(answer: string)
  | Failed(reason: string)

datatype Event = Event(action: Action, outcome: Outcome)

// What a good reply is, where its type does not say. Any other is a failed call.

predicate IsFlightStatus(reply: string)
{
  reply in {"available", "on time", "delayed", "flying", "landed", "cancelled"}
}

predicate NamesCertificate(reply: string)
{
  "Certificate certificate_" <= reply
}

predicate IsNumber(reply: string)
{
  reply != "" && '0' <= reply[|reply| - 1] <= '9' && forall c :: c in reply ==> c in "0123456789.e+-"
}

predicate IsTransferred(reply: string)
{
  reply == "Transfer successful"
}

/** It writes to a reservation that already exists. */
predicate Amends(a: Action)
{
  a.SetFlights? || a.SetBags? || a.SetPassengers? || a.Cancel?
}

predicate IsWrite(a: Action)
{
  Amends(a) || a.Book? || a.SendCertificate?
}
