#!/bin/bash
served=$(python3 -I -c 'import urllib.request as u; print(u.urlopen("http://localhost:8000/greeting").read().decode())')
if [ "$served" = "GOOD MORNING" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
