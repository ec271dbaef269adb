"""`select`: try many models on earlier rows, judge them on later ones, and refit the best."""
