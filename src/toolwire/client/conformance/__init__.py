"""Judging anyone's service against GB/Z 185.7. Answers are read raw: `wire` forgives what is to be found here."""
