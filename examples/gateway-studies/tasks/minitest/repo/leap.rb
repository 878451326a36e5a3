def leap?(year)
  year % 4 == 0
end
