"""The steps of `compare`: advise the same people in several ways, and try the advice on models that none has seen."""
