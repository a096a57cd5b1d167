"""`fs init` on made-up values in layouts that utilities, meters and weather offices publish.

In each, the load is 2 kW and the air 10 °C from 2024-01-15 00:00 UTC, so any misreading shows.
"""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from sources.helpers import init, steps, utc

from featurestore.project import parse_project
from featurestore.sources.reading import read_file

START = "2024-01-15 00:00"


def rows(header, *lines, zone="UTC", minutes=60, count=72):
    """Each line is a format of the interval's start `s` and end `e`, and of its number `n`."""
    written = [header]
    for n, start in enumerate(steps(START, count, minutes)):
        s = start.astimezone(ZoneInfo(zone))
        e = s + timedelta(minutes=minutes)
        written += [line(s, n) if callable(line) else line.format(s=s, e=e, n=n) for line in lines]
    return "\n".join(written) + "\n"


PARIS, BERLIN, LONDON = "Europe/Paris", "Europe/Berlin", "Europe/London"

# The zone, the options that the files cannot do without, and the file.
LOAD = {
    "import and export rows, stamped by their ends": ("Europe/Dublin", {}, rows(
        "MPRN,Meter Serial Number,Read Value,Read Type,Read Date and End Time",
        "10000000001,000031,2.000,Active Import Interval (kW),{e:%d-%m-%Y %H:%M}",
        "10000000001,000031,0.700,Active Export Interval (kW),{e:%d-%m-%Y %H:%M}", minutes=30)),
    "a unit column beside codes": (PARIS, {"stamps": "end"}, rows(
        "Identifiant PRM;Date de début;Date de fin;Grandeur physique;Unité;Horodate;Valeur;Pas;"
        "Indice de vraisemblance",
        "19000000000001;2024-01-15 00:00:00;2024-01-18 00:00:00;PA;W;{e:%F %T};2000;PT30M;0",
        zone=PARIS, minutes=30)),
    "a unit above the header": (PARIS, {"stamps": "end"}, rows(
        "Identifiant PRM;Type de donnees;Unite\n19000000000001;Courbe de charge;W\nHorodate;Valeur",
        "{e:%FT%T}+01:00;2000", zone=PARIS, minutes=30)),
    "hours 1 to 24 and a supply point's code": ("Europe/Madrid", {}, rows(
        "CUPS;Fecha;Hora;Consumo_kWh;Metodo_obtencion",
        lambda s, n: f"ES0000000000000001AB;{s:%d/%m/%Y};{s.hour + 1};2,0;R",
        zone="Europe/Madrid")),
    "a cost beside the usage": ("America/Los_Angeles", {}, rows(
        "Name,A PERSON\nAccount Number,123\n\nTYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST,NOTES",
        "Electric usage,{s:%F},{s:%R},{s:%H}:59,2.00,kWh,$0.61,", zone="America/Los_Angeles")),
    "a start and an end with offsets": (LONDON, {}, rows(
        "Consumption (kwh), Estimated Cost Inc. Tax (p), Start, End",
        "1.0, 27.5, {s:%FT%T}+00:00, {e:%FT%T}+00:00", minutes=30)),
    "energy per half hour": (LONDON, {"stamps": "start"}, rows(
        "LCLid,stdorToU,DateTime,KWH/hh (per half hour) ", "MAC01,Std,{s:%F %T}.0000000, 1 ",
        minutes=30)),
    "running totals of two tariffs, export and peaks": ("Europe/Amsterdam", {}, rows(
        "time,Import T1 kWh,Import T2 kWh,Export T1 kWh,Export T2 kWh,L1 max W",
        lambda s, n: f"{s:%F %R},{900 + min(n, 60) / 2},{700 + max(n - 60, 0) / 2},{n / 10},3,{n % 7}",
        zone="Europe/Amsterdam", minutes=15, count=130)),
    "tariff rows that overlap": ("Australia/Brisbane", {}, rows(
        "NMI,Rate Type,Start Date,Usage kWh",
        "4100000001,Peak,{s:%d/%m/%Y %R},1.5", "4100000001,Controlled Load,{s:%d/%m/%Y %R},0.5",
        "4100000001,Solar,{s:%d/%m/%Y %R},9", zone="Australia/Brisbane")),
    "OBIS codes and a status": (BERLIN, {}, rows(
        "Messlokation;OBIS;Von;Bis;Wert;Einheit;Status",
        "DE01;1-1:1.29.0;{s:%d.%m.%Y %R};{e:%d.%m.%Y %R};0,5;kWh;Wahrer Wert",
        "DE01;1-1:2.29.0;{s:%d.%m.%Y %R};{e:%d.%m.%Y %R};0,1;kWh;Wahrer Wert",
        "DE01;1-1:5.29.0;{s:%d.%m.%Y %R};{e:%d.%m.%Y %R};0,2;kvarh;Wahrer Wert",
        zone=BERLIN, minutes=15)),
    "a row of units, and Uhr": (BERLIN, {}, rows(
        "Datum;Uhrzeit von;Bezug;Einspeisung\n;;kW;kW", "{s:%d.%m.%Y};{s:%R} Uhr;2,0;0,3",
        zone=BERLIN)),
    "a fixed offset in a heading": ("Europe/Helsinki", {}, rows(
        "Start (UTC+1),Load [W]", "{s:%F %R},2000", zone="Etc/GMT-1")),
    "a winter time that may not change": ("America/Chicago", {"load-timezone": "Etc/GMT+5"}, rows(
        "Hour Beginning (EST),Load (kilowatts)", "{s:%F %R},2", zone="Etc/GMT+5")),
    "rows that change their unit": ("UTC", {}, rows(
        "start,value,unit", lambda s, n: f"{s:%F %R}," + ("2,kWh" if n < 30 else "2000,Wh"))),
    "a multiplier in the heading": ("UTC", {}, rows("start,Energy (x1000 Wh)", "{s:%F %R},2")),
    "a multiplier that may not have been applied": ("UTC", {"unit": "40 kWh"}, rows(
        "start,kWh,Multiplier", "{s:%F %R},0.05,40")),
    "a status code whose rows are zero": ("UTC", {"where": "quality=A"}, rows(
        "start,kW,quality", lambda s, n: f"{s:%F %R}," + ("0,N" if 9 < n < 20 else "2,A"))),
    "a column that says whether a row is valid": ("UTC", {}, rows(
        "start,kW,is_valid", lambda s, n: f"{s:%F %R}," + ("77,false" if n == 9 else "2,true"))),
    "numbers that are not load": ("UTC", {"unit": "kW"}, rows(
        "row,start,EAN,qf,value", "{n},{s:%F %R},541000000000000001,1,2.0001")),
    "an hour under an unknown heading": ("Europe/Prague", {}, rows(
        "Den;Hod.;Zatížení [kW]", lambda s, n: f"{s:%d.%m.%Y};{s.hour + 1};2,0", zone="Europe/Prague")),
    "a revision's time beside the usage's": ("America/Chicago", {}, rows(
        "ESIID,USAGE_DATE,REVISION_DATE,USAGE_START_TIME,USAGE_END_TIME,USAGE_KWH,DIRECTION",
        "'10400000001,{s:%m/%d/%Y},{s:%m/%d/%Y} 23:{s:%d},{s:%R},{e:%R},2,Consumption",
        "'10400000001,{s:%m/%d/%Y},{s:%m/%d/%Y} 23:{s:%d},{s:%R},{e:%R},0.1,Surplus Generation",
        zone="America/Chicago")),
    "a spreadsheet's serials": ("UTC", {}, rows(
        "Start,Power (k W)", lambda s, n: f"{45306 + n / 24},2")),
    "Spanish months and a. m.": ("America/Bogota", {"stamps": "start"}, rows(
        "Fecha,Demanda (kW)",
        lambda s, n: f"lunes {s.day} de enero de 2024 {s:%I:%M} {'ap'[s.hour > 11]}. m.,2",
        zone="America/Bogota")),
}  # fmt: skip

WEATHER = {
    "tenths of a degree in a legend": ("Europe/Amsterdam", {"weather-timezone": "UTC"}, rows(
        "# T = Temperatuur (in 0.1 graden Celsius) op 1.50 m hoogte\n# U = Vochtigheid\n#\n"
        "# STN,YYYYMMDD,   HH,   DD,    T,   TD,    U\n#",
        lambda s, n: f"  260,{s - timedelta(hours=1):%Y%m%d},{s.hour or 24:5},  240,  100,   14,   99")),
    "tables above the table": ("Europe/Stockholm", {}, rows(
        "Stationsnamn;Stationsnummer\nStad;98000\n\nParameternamn;Beskrivning;Enhet\n"
        "Lufttemperatur;momentanvärde;celsius\n\nDatum;Tid (UTC);Lufttemperatur;Kvalitet;;Tidsutsnitt:",
        "{s:%F;%T};10.0;G;;")),
    "local standard time": ("America/Toronto", {}, rows(
        "Station Name,Climate ID,Date/Time (LST),Year,Month,Day,Time (LST),Temp (°C),Temp Flag,"
        "Dew Point Temp (°C),Wind Spd (km/h)",
        "CITY,6150000,{s:%F %R,%Y,%m,%d,%R},10.0,,3.5,12", zone="Etc/GMT+5")),
    "the date in parts": ("Europe/Helsinki", {}, rows(
        "Observation station,Year,Month,Day,Time [UTC],Air temperature [°C]",
        "Kaupunki,{s:%Y},{s.month},{s.day},{s:%R},10")),
    "a row for each quantity": ("Europe/Oslo", {}, rows(
        "station,time,element,value,unit", "SN1,{s:%FT%TZ},air_temperature,10,degC",
        "SN1,{s:%FT%TZ},wind_speed,3.5,m/s")),
    "Fahrenheit in a heading of one word": ("America/Chicago", {}, rows(
        "station,valid(UTC),tmpf,dwpf,relh",
        lambda s, n: f"ORD,{s:%F %R},{'M' if n == 5 else 50},30,41")),
    "an office that does not name its clock": ("America/Chicago", {"weather-timezone": "UTC"}, rows(
        "station,valid,tmpf", "ORD,{s:%F %R},50")),
    "one letter for the temperature": (PARIS, {"weather-timezone": "UTC"}, rows(
        "NUM_POSTE;LAT;LON;AAAAMMJJHH;RR1;T;QT;TD", "75000001;48.8;2.3;{s:%Y%m%d%H};0.5;10.0;1;3.0")),
    "tenths without a word": (PARIS, {"temperature-unit": "0.1 C"}, rows(
        "time_utc,temperature", "{s:%F %R},100")),
    "a heading that cannot be right": (PARIS, {"temperature-unit": "K"}, rows(
        "time_utc,temp_c", "{s:%F %R},283.15")),
    "a number for no value": (BERLIN, {"weather-timezone": "UTC"}, rows(
        "STATIONS_ID;MESS_DATUM;QN_9;TT_TU;RF_TU;eor",
        lambda s, n: f"  7;{s:%Y%m%d%H};  3;{'-999' if n % 3 == 1 else '10.0'};80.0;eor")),
}  # fmt: skip


def drafted(folder, zone, options, text):
    """Each source with its rows, once `fs init` has asked for just those options and got them."""
    path = folder / "data.csv"
    path.write_text(text, encoding="utf-8")
    arguments = ["data.csv", "--timezone", zone, "--delay", "1h"]
    if options:
        asked = init(folder, *arguments).stderr
        assert set(re.findall(r"\n  --([\w-]+): ", asked)) == set(options), asked
    result = init(folder, *arguments, *(f"--{key}={value}" for key, value in options.items()))
    assert result.exit_code == 0, result.output
    project = parse_project((folder / "featurestore.toml").read_text(encoding="utf-8"))
    return project, [(s, read_file(path, s, project).rows) for s in project.sources()]


@pytest.mark.parametrize("layout", LOAD)
def test_load(tmp_path, layout):
    project, sources = drafted(tmp_path, *LOAD[layout])
    assert len({name for _, found in sources for name in found["name"]}) == 1
    assert min(found["valid_at"].min() for _, found in sources) == utc(START)
    assert sum(found.height for _, found in sources) >= 60
    for source, found in sources:
        unit = source.unit or project.unit
        hours = found["seconds"] / 3600 if unit.is_energy else 1
        watts = found["value"] * unit.watts / hours
        assert watts.to_list() == pytest.approx([2000] * found.height, rel=1e-3)


@pytest.mark.parametrize("layout", WEATHER)
def test_weather(tmp_path, layout):
    _, [(source, found)] = drafted(tmp_path, *WEATHER[layout])
    assert (source.kind, found["valid_at"].min()) == ("weather", utc(START))
    found = found.filter(measure="temperature")
    celsius = (found["value"] - source.unit.zero) / source.unit.per_degree
    assert celsius.to_list() == pytest.approx([10] * max(found.height, 48))
