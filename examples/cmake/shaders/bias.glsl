const uint BIAS = 100;
