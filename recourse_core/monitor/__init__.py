"""The steps of `monitor`: find the issued advice, score it under a new model, judge the update, and advise again."""
