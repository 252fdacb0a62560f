// Find a formula for the data in train.csv. `severa synthesize spec.dfy` needs no key for this.

// A model may return any value. Every call of this one is a number that is fitted to the data.
method {:model "parameter"} Param() returns (p: real)

/** The distance in metres that a car needs to stop, from its speed in metres a second. */
method {:agent} {:data "train.csv"} {:loss "nmse"} StoppingDistance(speed: real) returns (distance: real)
  requires 0.0 <= speed <= 60.0
  // This is proved for every speed allowed above, whatever the data and the fit.
  ensures distance >= 0.5 * speed
