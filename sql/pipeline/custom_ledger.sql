-- The files of features/ as each build had them. Like the rest of the ledger, it only grows.
-- Grain: (build_id, file), and a second row where an edit is held back and its predecessor stays.
create table if not exists meta.custom_features (
    build_id integer, file varchar, text varchar, fingerprint varchar, lookback bigint,
    unit varchar, description varchar, columns varchar[], problem varchar
);
