"""Read models. The API serialises these structs unchanged, and the console renders them."""
