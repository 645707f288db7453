"""The TriFingerPro: kinematics, limits and the front-end protocol."""
