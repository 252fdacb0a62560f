function Min(a: real, b: real): real { if a < b then a else b }
method {:model "network"} Policy(gap: real, speed: real) returns (accel: real)
/** Follow the car ahead. */
method {:agent} Drive(gap: real, speed: real) returns (accel: real)
  requires gap >= 0.0 && 0.0 <= speed <= 40.0
  ensures -8.0 <= accel <= Min(2.0, 40.0 - speed)
  ensures gap < 2.0 * speed ==> accel < 0.0
