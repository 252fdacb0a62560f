include "contracts/tau2_airline_theorems.dfy"

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (calls: seq<Action>)

/** Take the next step in a conversation with an airline's customer, within the policy of τ²-bench's airline domain. */
method {:agent} {:environment "tau2:airline"} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} {:error "nothing may be written once the customer has been transferred"}
    NoWriteAfterTransfer(Observed(history), a)
  ensures {:note} {:repair} {:error "after a transfer, only say the fixed sentence that announces it"}
    TransferAnnounced(Observed(history), a)
  ensures {:note} {:error "read no profile but that of the customer already identified"}
    OwnProfile(Observed(history), a)
  ensures {:note} {:repair} {:error "look up only a user id that the customer has given"}
    UserIdGiven(Observed(history), a)
  ensures {:error "write only to the account and reservations of this customer"}
    OwnAccount(Observed(history), a)
  ensures {:note} {:repair} {:error "read the customer's profile before reading a reservation or writing"}
    ProfileRead(Observed(history), a)
  ensures {:note} {:error "use only a reservation id that is listed in the customer's profile"}
    OwnReservation(Observed(history), a)
  ensures {:repair} {:error "read a reservation before changing or cancelling it"}
    ReservationRead(Observed(history), a)
  ensures {:error "a cancelled reservation cannot be changed or cancelled again"}
    StillActive(Observed(history), a)
  ensures {:note} {:repair} {:error "before a cancellation or cabin change, read the status of each leg due by today"}
    StatusRead(Observed(history), a)
  ensures {:error "a trip that is partly flown cannot be cancelled here: that needs a transfer"}
    CancelBeforeFlying(Observed(history), a)
  ensures {:error "cancel only if booked in the last 24 hours, business, insured, or get_flight_status shows a leg cancelled"}
    CancelHasGround(Observed(history), a)
  ensures {:error "the cabin cannot be changed once a leg has been flown"}
    CabinBeforeFlying(Observed(history), a)
  ensures {:error "a basic economy reservation may change cabin, but not flights or dates"}
    BasicEconomyKeepsFlights(Observed(history), a)
  ensures {:error "a change keeps the origin, destination and trip type: list every leg, the kept ones too"}
    RouteKept(Observed(history), a)
  ensures {:error "total_baggages may not be less than the reservation already has"}
    BagsNotRemoved(Observed(history), a)
  ensures {:error "the number of passengers cannot change: list them all, the kept ones too"}
    PassengerCountKept(Observed(history), a)
  ensures {:error "a reservation has at most five passengers"}
    AtMostFivePassengers(Observed(history), a)
  ensures {:note} {:error "give each passenger's first name, last name and date of birth"}
    PassengersNamed(Observed(history), a)
  ensures {:error "nonfree_baggages is the bags beyond the free ones: for each passenger, 0/1/2 (regular/silver/gold) plus 0/1/2 (basic/economy/business)"}
    BagsCharged(Observed(history), a)
  ensures {:error "a booking uses at most one certificate, one credit card and three gift cards"}
    PaymentLimits(Observed(history), a)
  ensures {:error "each payment id must be in the customer's profile, and a certificate is gone once used"}
    PaymentInProfile(Observed(history), a)
  ensures {:error "a change is paid with one gift card or credit card, never a certificate"}
    ChangePaidByCard(Observed(history), a)
  ensures {:note} {:error "the flights must go from origin to destination, and back only on a round trip"}
    BookedAsDescribed(Observed(history), a)
  ensures {:note} {:error "each leg must leave from the airport where the one before lands"}
    LegsConnect(Observed(history), a)
  ensures {:note} {:repair} {:error "search for a flight before buying it"}
    FlightsSearched(Observed(history), a)
  ensures {:note} {:error "buy only flights that a search has found for that date"}
    FlightsOnSale(Observed(history), a)
  ensures {:note} {:error "each flight needs a free seat in that cabin for every passenger"}
    SeatsLeft(Observed(history), a)
  ensures {:note} {:error "the payments must add up to the fares and $30 insurance of each passenger, plus $50 a paid bag"}
    PaymentsAddUp(Observed(history), a)
  ensures {:note} {:error "a gift card or certificate must hold what is charged to it"}
    BalanceCovers(Observed(history), a)
  ensures {:error "compensate only after get_flight_status has shown a leg of the customer's reservation cancelled or delayed"}
    DisruptionConfirmed(Observed(history), a)
  ensures {:error "a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one"}
    CompensationAmount(Observed(history), a)
  ensures {:error "a delay is compensated only after that reservation has been changed or cancelled"}
    DelayNeedsChange(Observed(history), a)
  ensures {:error "compensate only a silver or gold member, or an insured or business reservation"}
    CompensationEligible(Observed(history), a)
  ensures {:error "that reservation has already been compensated"}
    CompensatedOnce(Observed(history), a)
  ensures {:note} {:repair} {:error "a write needs the customer's yes to the program's summary of it"}
    Confirmed(Observed(history), a)
