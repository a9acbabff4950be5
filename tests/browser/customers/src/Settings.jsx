import { Button, Stack, TextField, Typography } from "@mui/material";
import { useEffect, useState } from "react";
import { api } from "./api.js";

export default function Settings({ notify }) {
  const [profile, setProfile] = useState();
  useEffect(() => void api("profile").then(setProfile), []);
  if (!profile) return null;
  async function save() {
    await api("profile", { company: profile.compnay.trim() });
    notify("Settings saved");
  }
  return (
    <Stack spacing={2}>
      <Typography variant="h4" component="h1">
        Settings
      </Typography>
      <TextField
        label="Company"
        value={profile.company}
        onChange={({ target }) => setProfile({ company: target.value })}
      />
      <Button variant="contained" onClick={save}>
        Save
      </Button>
    </Stack>
  );
}
